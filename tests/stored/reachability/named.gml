graph [
  directed 1
  comment "transitive closure"
  node [
    id 0
    label "Lee, A."
  ]
  node [
    id 1
    label "Zo&#235;"
  ]
  node [
    id 2
    label "=top"
  ]
  edge [
    source 0
    target 1
  ]
  edge [
    source 0
    target 2
  ]
  edge [
    source 1
    target 2
  ]
]
