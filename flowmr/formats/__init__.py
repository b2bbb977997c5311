"""Sources and sinks: how records enter and leave a flow."""
