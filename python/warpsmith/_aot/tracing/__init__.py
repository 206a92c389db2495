"""Makes manifests by running the user's Python on fake tensors of symbolic sizes."""
