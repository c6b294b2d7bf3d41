"""Finding slides, manifests and labelled sets."""
