// Copies the built binaries into the package for `npm pack`, and with --remove takes them out again.
// NPMTAIL_BINARIES may list a folder for each architecture, separated like PATH.
import { chmodSync, copyFileSync, existsSync, mkdirSync, rmSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { Architecture } from 'aws-cdk-lib/aws-lambda';
import { binaryPath, checkBinary, defaultBinaries, elfArchitecture, PACKED_BINARIES } from '../lib/binaries';
import { FUNCTION_ROLES } from '../lib/defaults';
import { fromWorkingFolder } from './options';

function pack(folder: string): void {
  const follower = binaryPath(folder, 'follower');
  const architecture = (existsSync(follower) ? elfArchitecture(follower) : undefined) ?? Architecture.X86_64;
  for (const role of FUNCTION_ROLES) {
    const source = binaryPath(folder, role);
    const target = binaryPath(join(PACKED_BINARIES, architecture.name), role);
    checkBinary(source, architecture);
    mkdirSync(dirname(target), { recursive: true });
    copyFileSync(source, target);
    chmodSync(target, 0o755);
  }
}

function removePacked(): void {
  rmSync(PACKED_BINARIES, { recursive: true, force: true });
}

removePacked();
if (!process.argv.includes('--remove')) {
  const given = process.env.NPMTAIL_BINARIES;
  try {
    (given ? given.split(delimiter).map(fromWorkingFolder) : [defaultBinaries(Architecture.X86_64)]).forEach(
      pack,
    );
  } catch (error) {
    removePacked();
    console.error(error instanceof Error ? error.message : error);
    process.exitCode = 1;
  }
}
