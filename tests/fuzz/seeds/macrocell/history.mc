[M2] (golly 3.3)
#R LifeHistory:T64,64
1 0 1 2 3
1 5 4 0 1
2 1 0 2 1
3 3 3 0 3
4 0 4 4 0
