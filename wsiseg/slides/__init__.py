"""Readers, pixel size, tissue and the tile grid."""
