# France against Austria, on the seven-player map. The other powers' home centres are neutral.
name: S1901M
units:
  AUSTRIA: [A BUD, A VIE, F TRI]
  FRANCE: [F BRE, A MAR, A PAR]
centers:
  AUSTRIA: [BUD, TRI, VIE]
  FRANCE: [BRE, MAR, PAR]
