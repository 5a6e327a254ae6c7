"""A build's gradient sketches: making them, caching them and scanning them."""
