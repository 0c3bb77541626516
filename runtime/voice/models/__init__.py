"""The speech models, each library behind one file."""
