"""What a kernel declares: kernel.toml, repository settings, signatures and expressions."""
