"""Files that the driver and its workers share, and the blocks and tables that they hold."""
