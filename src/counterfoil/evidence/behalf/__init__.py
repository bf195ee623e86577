"""behalf's export format, behalf.sh/export/v1."""
