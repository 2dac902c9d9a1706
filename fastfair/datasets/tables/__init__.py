"""Users' own tables of nodes, edges and scores, from files or DataFrames."""
