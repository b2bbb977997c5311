"""Reading and writing a database through its DB-API driver."""
