"""The tutorial's files. A large model wrote the answers and the test requests, and labelled them."""
