"""Where things go in each plot. These modules give coordinates, and the page or a picture draws them."""
