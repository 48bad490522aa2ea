"""Fragment probes: does a model refuse what it must first piece together?"""
