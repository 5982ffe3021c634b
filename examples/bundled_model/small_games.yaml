# Openings with few powers. Austria, England and Germany seldom grow among seven, and here they can.
- name: S1901M
  units:
    ENGLAND: [F EDI, F LON, A LVP]
    GERMANY: [A BER, F KIE, A MUN]
  centers:
    ENGLAND: [EDI, LON, LVP]
    GERMANY: [BER, KIE, MUN]
- name: S1901M
  units:
    ENGLAND: [F EDI, F LON, A LVP]
    TURKEY: [F ANK, A CON, A SMY]
  centers:
    ENGLAND: [EDI, LON, LVP]
    TURKEY: [ANK, CON, SMY]
- name: S1901M
  units:
    ENGLAND: [F EDI, F LON, A LVP]
    ITALY: [F NAP, A ROM, A VEN]
  centers:
    ENGLAND: [EDI, LON, LVP]
    ITALY: [NAP, ROM, VEN]
- name: S1901M
  units:
    AUSTRIA: [A BUD, A VIE, F TRI]
    ENGLAND: [F EDI, F LON, A LVP]
  centers:
    AUSTRIA: [BUD, VIE, TRI]
    ENGLAND: [EDI, LON, LVP]
- name: S1901M
  units:
    GERMANY: [A BER, F KIE, A MUN]
    ITALY: [F NAP, A ROM, A VEN]
  centers:
    GERMANY: [BER, KIE, MUN]
    ITALY: [NAP, ROM, VEN]
- name: S1901M
  units:
    AUSTRIA: [A BUD, A VIE, F TRI]
    GERMANY: [A BER, F KIE, A MUN]
    TURKEY: [F ANK, A CON, A SMY]
  centers:
    AUSTRIA: [BUD, VIE, TRI]
    GERMANY: [BER, KIE, MUN]
    TURKEY: [ANK, CON, SMY]
- name: S1901M
  units:
    AUSTRIA: [A BUD, A VIE, F TRI]
    ENGLAND: [F EDI, F LON, A LVP]
    FRANCE: [F BRE, A MAR, A PAR]
  centers:
    AUSTRIA: [BUD, VIE, TRI]
    ENGLAND: [EDI, LON, LVP]
    FRANCE: [BRE, MAR, PAR]
