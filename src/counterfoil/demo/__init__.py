"""A scripted model and agent, and the tour that `counterfoil demo` gives with them."""
