"""What is handed out: wheels, container images, GPU packs and example nets."""
