"""Reading graphs from files and objects, and saving them."""
