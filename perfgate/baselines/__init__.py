"""What a repository stores about its kernels under baselines/."""
