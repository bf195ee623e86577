"""The model APIs that the gateway meters."""
