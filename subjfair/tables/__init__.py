"""Users' frames and files, turned into labelled counts."""
