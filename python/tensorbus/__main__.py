from tensorbus._cli import main

main()
