"""Forms of the data in which a pass over the subjects is cheap. `trajmix.engine.layout` states the protocol."""
