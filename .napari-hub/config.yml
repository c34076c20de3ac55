labels:
  ontology: EDAM-BIOIMAGING:alpha06
  terms:
    - Bright-field microscopy
    - Image classification
    - Image annotation
    - 2D image
