"""The Merkle log over a home's runs: trees, signed checkpoints and witnesses' cosignatures."""
