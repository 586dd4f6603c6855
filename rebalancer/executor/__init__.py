"""The only writer: carries out moves, and puts back what it changed."""
