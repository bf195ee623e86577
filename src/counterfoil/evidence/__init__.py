"""Keys, hashes, receipts, the bundle codec and the verifier. No store."""
