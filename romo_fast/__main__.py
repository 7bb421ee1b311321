from romo_fast.cli import main

main()
