"""The restart experiment of `counterfoil drill restart`. It uses only what a user could."""
