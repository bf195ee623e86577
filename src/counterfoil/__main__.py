from counterfoil.cli.main import main

# A worker process of the verifier may import this module again.
if __name__ == "__main__":
    main()
