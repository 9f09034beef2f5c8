"""What `scripts/gpu-check` and the archive of `scripts/gpu-pack` run on a device."""
