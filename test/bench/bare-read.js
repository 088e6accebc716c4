/** One GET on an HTTP/2 session. It rejects on any other status. */
export function read(session, headers, status) {
  return new Promise((resolve, reject) => {
    let body = '';
    session
      .request(headers)
      .setEncoding('utf8')
      .on('response', (reply) => {
        if (reply[':status'] !== status)
          reject(new Error(`${headers[':path']}: ${reply[':status']}`));
      })
      .on('data', (chunk) => (body += chunk))
      .on('end', () => resolve(JSON.parse(body)))
      .on('error', reject);
  });
}
