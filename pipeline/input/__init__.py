"""The input as the job carries it: one schema for all files, read in pieces of bounded size."""
