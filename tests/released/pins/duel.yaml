name: S1910M
units: {France: [A PAR, A MAR, F BRE], Germany: [A MUN, A BER, F KIE]}
centers: {France: [PAR, MAR, BRE], Germany: [MUN, BER, KIE]}
