"""How a replacement gets to a good node. Only this package knows that the scheduler samples."""
