import { closeSync, existsSync, openSync, readSync, statSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { Architecture } from 'aws-cdk-lib/aws-lambda';
import type { FunctionRole } from './props';

const PACKAGE_ROOT = resolve(__dirname, '..', '..');

/** Where `npm pack` puts the binaries, in a folder for each architecture. */
export const PACKED_BINARIES = join(PACKAGE_ROOT, 'binaries');

/** The magic number, then "64-bit" and "little-endian". */
const ELF_START = Buffer.from('\x7fELF\x02\x01', 'latin1');
const ELF_MACHINE_OFFSET = 18;
const ELF_MACHINES = new Map([
  [0x3e, Architecture.X86_64],
  [0xb7, Architecture.ARM_64],
]);

export function defaultBinaries(architecture: Architecture): string {
  if (process.env.NPMTAIL_BINARIES) return resolve(process.env.NPMTAIL_BINARIES);
  const inCheckout = existsSync(join(PACKAGE_ROOT, '..', 'crates', 'lambda', 'Cargo.toml'));
  return inCheckout ? join(PACKAGE_ROOT, '..', 'target', 'lambda') : join(PACKED_BINARIES, architecture.name);
}

export function binaryPath(binaries: string, role: FunctionRole): string {
  return resolve(binaries, `npmtail-${role}`, 'bootstrap');
}

/** The architecture that an executable was built for, if Lambda has it. */
export function elfArchitecture(file: string): Architecture | undefined {
  const header = Buffer.alloc(ELF_MACHINE_OFFSET + 2);
  const descriptor = openSync(file, 'r');
  try {
    readSync(descriptor, header);
  } finally {
    closeSync(descriptor);
  }
  if (!header.subarray(0, ELF_START.length).equals(ELF_START)) return undefined;
  return ELF_MACHINES.get(header.readUInt16LE(ELF_MACHINE_OFFSET));
}

/** Lambda deploys a binary that it cannot run without complaint, so find out here. */
export function checkBinary(file: string, architecture: Architecture): void {
  const fault = findFault(file, architecture);
  if (fault === undefined) return;
  const flag = architecture.name === Architecture.ARM_64.name ? '--arm64' : '--x86-64';
  throw new Error(
    `npmtail: ${file} ${fault}. Build it with \`cargo lambda build --release ${flag} -p npmtail-lambda\`, ` +
      'or name another folder in the `binaries` prop or NPMTAIL_BINARIES.',
  );
}

function findFault(file: string, wanted: Architecture): string | undefined {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile()) return 'is missing';
  const found = elfArchitecture(file);
  if (!found) return 'is not a Linux executable for x86_64 or arm64';
  if (found.name !== wanted.name) return `is built for ${found.name}, but the function is ${wanted.name}`;
  if (process.platform !== 'win32' && (stats.mode & 0o111) === 0) return 'lacks the permission to execute';
  return undefined;
}
