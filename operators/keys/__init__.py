"""What a key is: its equality, its encoding and its partition."""
