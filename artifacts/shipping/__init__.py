"""Getting a bundle from CI to a device: archives, registries and signatures."""
