"""What a model costs, from the offline table and the user's overrides."""
