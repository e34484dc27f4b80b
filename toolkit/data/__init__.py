"""Reading pictures and folders of them."""
