from fastfair.cli import main

main()
