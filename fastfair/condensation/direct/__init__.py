"""fastfair's own condenser: it finds a fair classifier first, and then places nodes that teach it to any model."""
