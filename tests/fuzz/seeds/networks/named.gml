Creator "a program"
# A comment
graph [
  directed 1
  node [ id 0 label "Ann" ]
  node [ id 1 label "Zo&#235;" graphics [ x 1.5 y -2 ] ]
  node [ id 2 label "Cy" ]
  edge [ source 0 target 1 value 2.5 ]
  edge [ source 0 target 1 ]
  edge [ source 1 target 2 ]
]
