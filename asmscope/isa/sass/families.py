"""Groups of SASS opcodes that are finer than an instruction's classes."""

MAXIMA = ("FMNMX", "FMNMX3")
WARP_REDUCTION = "REDUX"
MEMORY_FENCE = "MEMBAR"
INTEGER_TO_FLOAT, FLOAT_TO_FLOAT = "I2F", "F2F"
CONVERSIONS = (INTEGER_TO_FLOAT, FLOAT_TO_FLOAT, "F2I", "FRND")
DIVISION_START = "I2F.RP.!U64"  # how ptxas begins a 32-bit integer division
BANK_READERS = ("FFMA", "FADD", "FMUL", "IMAD", "IADD3", "LOP3", "HFMA2")
SHIFTS, MULTIPLY_ADD = ("SHF", "LEA"), "IMAD"
DOUBLE_MMA = "DMMA"
# Words of an `mma.sync`'s opcode, and the input bits that its rate goes by.
MMA_BITS = ((DOUBLE_MMA, 256), ("TF32", 32), ("BMMA", 1), ("OMMA S4 U4", 4), ("IMMA QMMA", 8))
