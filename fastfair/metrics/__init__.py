"""Numbers only. `fastfair.report` presents them."""
