"""Each protocol is one adapter, which reads a request as a question for the core and writes its reply."""
