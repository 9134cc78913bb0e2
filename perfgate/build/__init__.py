"""From a kernel's sources to a binary with a known signature."""
