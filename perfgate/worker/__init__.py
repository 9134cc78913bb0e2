"""The only Python that loads a kernel or opens a GPU. The gate imports `client` and `protocol`; the rest runs apart."""
