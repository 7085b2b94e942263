[M2] (a macrocell)
#R B3/S23
#MCell 4.20
