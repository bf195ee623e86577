"""What commands do with stored runs."""
