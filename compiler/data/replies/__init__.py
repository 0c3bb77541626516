"""This package makes the reply templates of a bundle: it reads the user's own, and learns others from traces."""
