// describe CHIP FEATURES: for each line of hexadecimal words, prints what LLVM's MCInstrDesc says that the
// instruction reads and writes, and its flags, as "OPCODE|READS|WRITES|MAY_LOAD MAY_STORE TSFLAGS". The line is empty
// where LLVM decodes nothing.

#include "llvm_decoder.h"

// The names of the smallest parts of a register.
static std::string parts(const MCRegisterInfo &registers, MCRegister whole) {
  std::string names;
  for (MCRegister part : registers.subregs_inclusive(whole))
    if (registers.subregs(part).empty())
      names += std::string(" ") + registers.getName(part);
  return names;
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  forEachInstruction(argv[1], argv[2], [](const MCInst &inst, const MCInstrInfo &instructions, const MCRegisterInfo &registers) {
    const MCInstrDesc &description = instructions.get(inst.getOpcode());
    std::string reads, writes;
    for (unsigned at = 0; at < inst.getNumOperands(); ++at) {
      if (!inst.getOperand(at).isReg() || !inst.getOperand(at).getReg())
        continue;
      // The disassembler puts an arbitrary register into a tied operand, or omits it. It must equal the result.
      if (at >= description.getNumDefs() && description.getOperandConstraint(at, MCOI::TIED_TO) >= 0)
        continue;
      (at < description.getNumDefs() ? writes : reads) += parts(registers, inst.getOperand(at).getReg());
    }
    for (unsigned at = 0; at < description.getNumOperands(); ++at)
      if (int result = description.getOperandConstraint(at, MCOI::TIED_TO); result >= 0)
        reads += parts(registers, inst.getOperand(result).getReg());
    for (MCRegister reg : description.implicit_uses())
      reads += parts(registers, reg);
    for (MCRegister reg : description.implicit_defs())
      writes += parts(registers, reg);
    std::cout << instructions.getName(inst.getOpcode()).str() << '|' << reads << '|' << writes << '|'
              << description.mayLoad() << ' ' << description.mayStore() << ' ' << description.TSFlags;
  });
}
